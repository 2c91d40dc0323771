"""What a run leaves behind: results, the report, TensorBoard and the export."""
