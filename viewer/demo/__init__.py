"""`hazard-trace demo`: one race, from its finding to its fix."""
