"""What every scene offers, and the file that holds one."""
