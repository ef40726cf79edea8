"""The subcommands that call a running service."""
