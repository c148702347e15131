"""The ledger's tables, its hash chain, and the transaction that writes to it."""
