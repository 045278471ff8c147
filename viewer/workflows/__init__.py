"""The work behind the commands that run programs or collect what they recorded."""
