//! A container's command, arguments and variables, in which Kubernetes expands `$(NAME)` and reads `$$` as `$`.

/// Text in which nothing is expanded.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
