"""What a recording's header and name say of its time, place and recorder."""
