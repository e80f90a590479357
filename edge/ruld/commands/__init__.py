"""One module a command. `ruld.cli` imports a module only when its command runs."""
