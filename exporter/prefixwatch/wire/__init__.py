"""What went over the wire: exchanges, and how to read their requests and replies."""
