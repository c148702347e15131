"""What is read off the record: status, tables, statistics, plots, reports and releases."""
