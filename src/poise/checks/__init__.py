"""What `poise check` looks at."""
