"""`hazard-trace export`: a trace as a timeline for Perfetto."""
