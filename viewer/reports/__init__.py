"""One module for each report format, and the facts and wording that they share."""
