"""Views as text, HTML and plots."""
