"""What travels between node and gateway: frames, their coder, and the stream file."""
