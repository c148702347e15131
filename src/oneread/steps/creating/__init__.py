"""`Study.create`: writing an ordinary study folder from functions and DataFrames."""
