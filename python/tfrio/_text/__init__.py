"""Text tables: bytes → blocks of lines → cells → typed columns."""
