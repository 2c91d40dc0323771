"""What the commands share: flags, messages and exit codes."""
