-- The checks that the next runs make. nvim-dap has no boxes to tick.
local M = {}

M.NAMES = { "bounds", "nan", "race", "init" }
local chosen = {}

---@param names? string[] With none, it only says which are chosen.
function M.choose(names)
  for _, name in ipairs(names or {}) do
    if not vim.list_contains(M.NAMES, name) then
      local why = ("There is no check %q. Choose from: %s."):format(name, table.concat(M.NAMES, ", "))
      return vim.notify(why, vim.log.levels.ERROR)
    end
  end
  chosen = names or chosen
  local listed = #chosen > 0 and table.concat(chosen, ", ") or "none"
  vim.notify(("Checks added at the next start or restart: %s."):format(listed))
end

function M.added_to(config)
  if config.request ~= "launch" or (#chosen == 0 and not config.__ownChecks) then
    return config
  end
  -- A restart passes on the configuration that this has returned.
  local own = config.__ownChecks or config.checks or {}
  local checks = vim.list_extend(vim.list_slice(own), chosen)
  return vim.tbl_extend("force", config, { checks = checks, __ownChecks = own })
end

return M
