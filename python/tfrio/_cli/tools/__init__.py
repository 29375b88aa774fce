"""The work behind the command's reports and repairs."""
