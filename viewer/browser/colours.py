"""The browser's styles, by meaning. Each follows the theme."""

BAD = "$text-error"
GOOD = "$text-success"
DOUBT = "$text-warning"
QUEUED = "$text-primary"
MUTED = "$foreground 65%"
FAINT = "$foreground 35%"
ALARM = f"bold {BAD}"
VERDICT_STYLES = {"clean": GOOD, "hazards": BAD, "inconclusive": DOUBT}
