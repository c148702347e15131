"""From machine logs to windows. Nothing here imports torch.

files (`text`, `tables`) → typed columns (`numbers`, `times`, `rows`) → `sessions` on a `grid` →
a cached `log` → `splits` → `normalizer` → `windows`
"""
