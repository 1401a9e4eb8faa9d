"""From files, frames and built-in sets to typed rows and their splits."""
