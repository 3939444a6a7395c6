"""What headings, title blocks and dates mean, by the table in `conventions.toml`."""
