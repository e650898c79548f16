//! A person at a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use nix::sys::termios::{LocalFlags, tcgetattr};
use openclaw_tests::{Scene, eventually, in_time};
use tokio::process::Child;

pub struct Terminal {
    pub process: Child,
    keyboard: File,
    device: OwnedFd,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been read.
    seen: usize,
}

impl Terminal {
    pub fn run(scene: &Scene, arguments: &[&str]) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        // The copies are closed on exec, so other tests' children do not hold this terminal.
        let (keyboard, device) = (File::from(pty.master.try_clone().unwrap()), pty.slave.try_clone().unwrap());
        drop(pty);
        let end = || Stdio::from(device.try_clone().unwrap());
        let process = scene.command(arguments).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, shown, mut buffer) = (keyboard.try_clone().unwrap(), screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { process, keyboard, device, screen, seen: 0 }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits for `text` in what has not been read yet, and reads up to it.
    pub async fn sees(&mut self, text: &str) {
        let at = eventually(text, async || self.screen()[self.seen..].find(text)).await;
        self.seen += at + text.len();
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub async fn answer(&mut self, question: &str, answer: &str) {
        self.sees(question).await;
        self.press(&format!("{answer}\r"));
    }

    /// Answers the next menu with the number of the entry that starts with `label`.
    pub async fn choose(&mut self, label: &str) {
        let from = self.seen;
        self.sees("Number [1]: ").await;
        let menu = self.screen()[from..self.seen].to_owned();
        let mut entries = menu.lines().filter_map(|line| line.trim_start().split_once("  "));
        let entry = entries.find(|(number, rest)| number.parse::<u8>().is_ok() && rest.starts_with(label));
        self.press(&format!("{}\r", entry.expect(label).0));
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(&self.device).unwrap().local_flags.contains(LocalFlags::ECHO)
    }

    pub async fn exit(&mut self) -> Option<i32> {
        in_time("the command to end", self.process.wait()).await.unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        println!("---- the terminal ----\n{}", self.screen());
    }
}
