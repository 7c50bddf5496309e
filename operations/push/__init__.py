"""`push`: move one branch to one commit, and only from the commit that the approver saw."""
