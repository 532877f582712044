//! Service definitions and the managers that run them.
