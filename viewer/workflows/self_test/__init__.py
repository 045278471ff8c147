"""`doctor --self-test`: racy and fixed programs that check the ordering rules on a driver."""
