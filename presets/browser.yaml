# yaml-language-server: $schema=./gate.schema.json
# For @playwright/mcp.
# Looking at the page passes. Acting on it, saving a file and reading cookies,
# storage or request headers ask. Running code and wiping storage are refused.

defaults: approve
timeout: 10m

rules:
  # These only look, but write a file when "filename" is set.
  browser_snapshot: [{ when: { filename: { present: false } }, then: auto }]
  browser_find: [{ when: { filename: { present: false } }, then: auto }]
  browser_take_screenshot: [{ when: { filename: { present: false } }, then: auto }]
  browser_console_messages: [{ when: { filename: { present: false } }, then: auto }]
  browser_network_requests: [{ when: { filename: { present: false } }, then: auto }]

  browser_wait_for: auto
  browser_verify_*_visible: auto
  browser_verify_value: auto
  browser_generate_locator: auto
  browser_highlight: auto
  browser_hide_highlight: auto
  browser_route_list: auto
  browser_tabs: [{ when: { action: { equals: list } }, then: auto }]

  browser_evaluate: deny
  browser_run_code*: deny
  browser_*_clear: deny
  browser_*_delete: deny
  browser_set_storage_state: deny

tests:
  - { tool: browser_snapshot, expect: auto }
  - { tool: browser_snapshot, args: { filename: page.md }, expect: approve }
  - { tool: browser_tabs, args: { action: close }, expect: approve }
  - { tool: browser_navigate, args: { url: "https://example.com" }, expect: approve }
  - { tool: browser_cookie_list, expect: approve }
  - { tool: browser_network_request, args: { index: 1 }, expect: approve }
  - { tool: browser_run_code_unsafe, expect: deny }

# A password is typed like any other text, so all typed text is withheld: the
# card shows which field is filled, and not with what.
redact: [text, promptText, "*.value", headers, "*.password"]
