//! Talk mode, with a tone for a voice and small programs for the transcriber and the speaker.

use openclaw_tests::{Scene, assert_has};
use serde_json::json;

use crate::browser::{Browser, button, text};

/// Gives the page a microphone that hums while `hum(seconds)` says so, and notes what it plays and stops.
const MICROPHONE: &str = "{
    const audio = new AudioContext();
    const microphone = audio.createMediaStreamDestination();
    const silence = new ConstantSourceNode(audio, { offset: 0 });
    silence.connect(microphone);
    silence.start();
    navigator.mediaDevices.getUserMedia = async () => microphone.stream;
    window.hum = (seconds) => {
        const tone = new OscillatorNode(audio);
        tone.connect(new GainNode(audio, { gain: 0.3 })).connect(microphone);
        tone.start();
        tone.stop(audio.currentTime + seconds);
    };
    const { stop } = AudioBufferSourceNode.prototype;
    window.silenced = 0;
    AudioBufferSourceNode.prototype.stop = function () { silenced += 1; stop.call(this); };
    null
}";

/// It fails unless it is given a WAV file that is not silent.
const HEAR: &str = "import sys, wave
sound = wave.open(sys.argv[1])
assert max(memoryview(sound.readframes(10**7)).cast('h')) > 5000
print(f'! Heard at {sound.getframerate()} Hz. And **more**.')";
/// Ten minutes, so that only an interruption ends it.
const SPEAK: &str = "import sys, wave
with wave.open(sys.argv[1], 'wb') as sound:
    sound.setparams((1, 1, 8000, 0, 'NONE', ''))
    sound.writeframes(bytes([128]) * 8000 * 600)";

#[tokio::test]
async fn what_is_said_is_answered_aloud_and_speaking_again_interrupts() {
    let hear = json!({"command": "python3", "args": ["-c", HEAR, "{{AttachmentPath}}"], "capabilities": ["audio"]});
    let speak = json!({"command": "python3", "args": ["-c", SPEAK, "{{OutputPath}}"], "outputFormat": "wav"});
    let scene = json!({"tools": {"media": {"models": [hear]}}, "tts": {"providers": {"tts-local-cli": speak}}});
    let scene = Scene::new(scene).await;
    let (_supervisor, mut operator) = scene.run().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    browser.click("role=textbox[name='Message']").await;
    browser.evaluate(MICROPHONE).await;
    browser.click(&button("Talk")).await;
    browser.see(&text("Listening")).await;

    browser.evaluate("hum(1)").await;
    browser.see(&text("Speaking")).await;
    browser.picture("desktop-talk").await;
    assert_eq!(browser.evaluate("silenced").await, 0);
    // As words, though they began like a command.
    assert_eq!(operator.history("main", "user").await, ["Heard at 16000 Hz. And **more**."]);
    assert_has(browser.see(".prose").await, "ECHO: Heard");

    browser.evaluate("hum(1)").await;
    browser.see(".from-person >> nth=1").await;
    assert_eq!(browser.evaluate("silenced").await, 1);
    browser.click(&button("End talk")).await;
    browser.see(&button("Talk")).await;
    browser.finish().await;
}
