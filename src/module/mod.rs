//! Runs bundled modules, WASM and native.
