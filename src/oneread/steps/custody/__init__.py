"""The exchange with a custodian: the author's side, the custodian's, and the files between."""
