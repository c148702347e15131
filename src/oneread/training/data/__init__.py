"""From machine logs to windows. Nothing here imports torch.

chunks from `tabular` → typed columns (`times`, `rows`) → `sessions` on a `grid` →
a cached `log` → `splits` → `normalizer` → `windows`
"""
