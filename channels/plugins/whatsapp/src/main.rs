use openclaw_channel_whatsapp::{client::Client, serve};

#[tokio::main(worker_threads = 2)]
async fn main() {
    serve::<Client>().await;
}
