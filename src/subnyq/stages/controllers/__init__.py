"""Controllers choose the sensor's next level from the latest decisions."""
