"""The sensor and classifier of imu-activity: short bursts, and a small recurrent network."""
