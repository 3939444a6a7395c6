"""What travels between node and gateway: frames, their coders, sessions, and the stream file."""
