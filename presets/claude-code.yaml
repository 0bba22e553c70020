# yaml-language-server: $schema=./gate.schema.json
# For the hooks of Claude Code and other coding agents.
# There is no "defaults", so a call that no rule matches is left to the agent's
# own permissions, and what it would ask you about becomes a card.

timeout: 9m   # under the ten minutes that Claude Code gives a hook by default

# Rules here apply on top of the agent's own, and never loosen them.
rules:
  # Bash:     # Monitor runs shell lines too: give it the same cases
  #   - when: { command: { runs: [git push --force, git push -f] } }
  #     then: deny
  #     why: history is rewritten by hand
  #   - when: { command: { runs: [npm publish, terraform apply] } }
  #     then: approve

tests:
  - { door: hook, tool: Bash, args: { command: "git commit -m 'drop sudo from the docs'" }, expect: auto }

redact: ["*.password", "*.secret", "*.token", "*.api_key", "*.authorization"]

# Tokens inside shell lines and file contents. None of these can match a shell's
# punctuation or a "/", so no second command can hide in a match.
redact_text:
  - 'gh[pousr]_[A-Za-z0-9]{36,}'         # GitHub
  - 'github_pat_\w{22,}'
  - 'glpat-[\w-]{20,}'                   # GitLab
  - '\bsk-[\w-]{20,}'                    # Anthropic, OpenAI
  - '[sr]k_(live|test)_[A-Za-z0-9]{10,}' # Stripe
  - 'A[KS]IA[A-Z0-9]{16}'                # AWS key ids
  - 'AIza[\w-]{35,}'                     # Google
  - 'xox[abeprs]-[\w-]{10,}'             # Slack
  - 'npm_[A-Za-z0-9]{36,}'
  - '[0-9]{8,}:AA[\w-]{30,}'             # Telegram bots
  - 'eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+'       # JSON web tokens
  - 'Bearer (?P<secret>[\w.=-]{20,})'
  # Passwords in an address, a variable, an option and SQL.
  - '://[\w.%-]+:(?P<secret>[\w!%+.=^~-]+)@'
  - 'PASSWORD=["'']?(?P<secret>[\w!#%+.:=@^~-]+)(["'';\s]|$)'
  - '--password=["'']?(?P<secret>[\w!#%+.:=@^~-]+)(["'';\s]|$)'
  - '(?i)password ''(?P<secret>[\w!#%+.:=@^~-]+)'''

channels:
  web:
    port: 4910
  # telegram:
  #   token_env: GATE_TELEGRAM_TOKEN   # the variable's name, never the token
  #   allowed_users: [123456789]
