"""This package reads tables from text, workbooks and arrays, and writes files safely."""
