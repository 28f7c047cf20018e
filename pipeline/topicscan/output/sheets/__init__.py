"""Results as one CSV file or workbook, with a row for each input row, in the input's order."""
