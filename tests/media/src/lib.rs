//! Tests of pictures, PDFs and diagnostics through the real components; they are in `tests/it`.
