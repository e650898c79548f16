//! One test body, run on several backends.

/// Makes one test for each backend out of `async fn NAME(backend: Backend)`.
#[macro_export]
macro_rules! on_backends {
    ($name:ident: $($test:ident $backend:ident),+) => {
        mod $name {
            $(#[tokio::test]
            async fn $test() {
                super::$name($crate::Backend::$backend).await;
            })+
        }
    };
}

#[macro_export]
macro_rules! on_clis {
    ($name:ident) => {
        $crate::on_backends!($name: claude Claude, codex Codex);
    };
}

#[macro_export]
macro_rules! on_all_backends {
    ($name:ident) => {
        $crate::on_backends!($name: claude Claude, codex Codex, embedded Embedded);
    };
}
