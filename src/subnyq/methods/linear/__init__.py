"""A least-squares decoder, for any linear sensor."""
