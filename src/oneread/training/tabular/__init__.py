"""The table reader of `split`, `table`, `init --from` and the `forecast` task.

It lies in the task so that a snapshot has it. It imports nothing else of the task, and so no torch.

`files` opens `text`, a `workbook` or Parquet at its `header`. A log is then streamed as `chunks`,
and any other file is read as one `table`. `numbers` and `dates` convert their cells.
"""
