-- Shows one of the pages of tables.lua in a floating window.
local M = {}

local NAMESPACE = vim.api.nvim_create_namespace("dap-cuda")
local FOOTER = " <CR> focus, q close "
local window

function M.close()
  local closing = window
  window = nil
  if closing and vim.api.nvim_win_is_valid(closing) then
    vim.api.nvim_win_close(closing, true)
  end
end

local function thread_at_cursor(page)
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  local span = vim.iter(page.spans):find(function(each)
    return each.row == row - 1 and column < each.to
  end)
  return span and span.thread
end

local function filled_buffer(page)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, page.lines)
  for _, span in ipairs(page.spans) do
    local group = span.is_focus and "DapCudaFocus" or span.group
    if group then
      local mark = { end_col = span.to, hl_group = group }
      vim.api.nvim_buf_set_extmark(buffer, NAMESPACE, span.row, span.from, mark)
    end
  end
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].modeline = false
  vim.bo[buffer].bufhidden = "wipe"
  vim.bo[buffer].filetype = "dap-cuda"
  return buffer
end

---`on_choice` gets the index of the thread that the user picks.
function M.open(title, page, on_choice)
  M.close()
  local buffer, width = filled_buffer(page), math.max(#FOOTER, #title + 2)
  for _, line in ipairs(page.lines) do
    width = math.max(width, vim.fn.strdisplaywidth(line))
  end
  width = math.max(math.min(width, vim.o.columns - 2), 1)
  local height = math.max(math.min(#page.lines, vim.o.lines - 4), 1)
  window = vim.api.nvim_open_win(buffer, true, {
    relative = "editor",
    row = math.floor((vim.o.lines - height - 3) / 2),
    col = math.floor((vim.o.columns - width - 2) / 2),
    width = width,
    height = height,
    style = "minimal",
    border = "rounded",
    title = (" %s "):format((title:gsub("%c", " "))),
    footer = FOOTER,
  })
  vim.wo[window].wrap = false
  for _, span in ipairs(page.spans) do
    if span.is_focus then
      vim.api.nvim_win_set_cursor(window, { span.row + 1, span.from })
    end
  end
  for _, key in ipairs({ "q", "<Esc>" }) do
    vim.keymap.set("n", key, M.close, { buffer = buffer, nowait = true })
  end
  vim.keymap.set("n", "<CR>", function()
    local thread = thread_at_cursor(page)
    if not thread then
      return vim.notify("There is no live thread under the cursor.", vim.log.levels.WARN)
    end
    -- First, or nvim-dap would open the thread's source in this window.
    M.close()
    on_choice(thread)
  end, { buffer = buffer })
  vim.api.nvim_create_autocmd("WinLeave", { buffer = buffer, callback = M.close })
end

return M
