"""A document of headings, text, tables and pictures, which is written as PDF and as HTML from one source."""
