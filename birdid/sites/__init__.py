"""The site table, clocks, and each recording's time and place."""
