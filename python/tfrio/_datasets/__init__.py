"""What a source of rows offers, and views of one."""
