-- Lays the adapter's answers out as text. A page has `lines`, and `spans` that are highlighted or
-- lead to a thread: { row, from, to, group?, thread?, is_focus? }, counted in bytes from 0.
local M = {}

local STATES = {
  { name = "active", symbol = "#", text = "active" },
  { name = "diverged", symbol = "~", text = "diverged", group = "DapCudaInactive" },
  { name = "breakpoint", symbol = "B", text = "at a breakpoint", group = "DapCudaBreakpoint" },
  { name = "faulted", symbol = "!", text = "faulted", group = "DapCudaFaulted" },
  { name = "warpFaulted", symbol = "?", text = "its warp faulted", group = "DapCudaOutlier" },
  { name = "finding", symbol = "*", text = "named by the finding", group = "DapCudaFaulted" },
  { name = "exited", symbol = ".", text = "exited", group = "DapCudaInactive" },
}
local MARKS = { nan = "NaN", inf = "Inf", outlier = "outlier" }

local function state_named(name)
  return vim.iter(STATES):find(function(each)
    return each.name == name
  end)
end

local function add_line(page, text, span)
  text = text:gsub("%c", " "):gsub(" +$", "")
  table.insert(page.lines, text)
  if span then
    table.insert(page.spans, vim.tbl_extend("keep", span, { row = #page.lines - 1, from = 0, to = #text }))
  end
end

local function padded(text, width)
  return text .. (" "):rep(width - vim.fn.strdisplaywidth(text))
end

local function is_focus(thread, focus)
  return focus ~= nil and vim.deep_equal(thread, focus.thread)
end

---From the body of cuda/evaluateAcross.
function M.lanes(body, focus)
  local page, rows, widths = { lines = {}, spans = {} }, {}, { 0, 0, 0 }
  rows[1] = { "lane", "thread", "value", "" }
  for _, lane in ipairs(body.values) do
    local notes = { MARKS[lane.mark] }
    notes[#notes + 1] = lane.state == "diverged" and lane.state or nil
    local thread, value = table.concat(lane.thread, ","), lane.value or ("<%s>"):format(lane.error)
    table.insert(rows, { tostring(lane.lane), thread, value, table.concat(notes, ", ") })
  end
  for _, row in ipairs(rows) do
    for column, width in ipairs(widths) do
      widths[column] = math.max(width, vim.fn.strdisplaywidth(row[column]))
    end
  end
  add_line(page, body.summary)
  add_line(page, "")
  for number, row in ipairs(rows) do
    local lane, span = body.values[number - 1], { group = "Title" }
    if lane then
      span = { thread = lane.state ~= "exited" and lane.thread or nil }
      span.is_focus = is_focus(lane.thread, focus)
      span.group = lane.mark and (lane.mark == "outlier" and "DapCudaOutlier" or "DapCudaFaulted")
        or (lane.state ~= "active" or lane.error) and "DapCudaInactive"
        or nil
    end
    for column, width in ipairs(widths) do
      row[column] = padded(row[column], width)
    end
    add_line(page, (span.is_focus and "> " or "  ") .. table.concat(row, "  "), span)
  end
  return page
end

local function add_warp(page, number, warp, focus)
  local text, spans = ("warp %-2d "):format(number), {}
  for index, lane in ipairs(warp) do
    local state, has_focus = state_named(lane.state), is_focus(lane.thread, focus)
    text = text .. ((index - 1) % 8 == 0 and " " or "") .. (has_focus and ">" or " ")
    table.insert(spans, {
      row = #page.lines,
      from = #text,
      to = #text + 1,
      group = state.group,
      thread = lane.state ~= "exited" and lane.thread or nil,
      is_focus = has_focus,
    })
    text = text .. state.symbol
  end
  add_line(page, text)
  vim.list_extend(page.spans, spans)
end

---From the map of cuda/blockMap.
function M.block(map, focus)
  local page, seen = { lines = {}, spans = {} }, {}
  add_line(page, ("%-10s%-17d%-17d%-17d%d"):format("lane", 0, 8, 16, 24), { group = "Title" })
  for number, warp in ipairs(map.warps) do
    add_warp(page, number - 1, warp, focus)
    for _, lane in ipairs(warp) do
      seen[lane.state] = true
    end
  end
  local legend = vim.iter(STATES):map(function(state)
    return seen[state.name] and state.symbol .. " " .. state.text or nil
  end)
  add_line(page, legend:join("   "), { group = "DapCudaInactive" })
  add_line(page, "")
  for _, place in ipairs(map.places) do
    local where = place.source and (" at %s:%d"):format(place.source.name, place.line) or ""
    local text = ("%4d in %s%s  %s"):format(place.count, place["function"], where, place.threads)
    add_line(page, text, { thread = place.first })
  end
  return page
end

return M
