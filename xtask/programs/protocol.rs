//! A user of `matssocket-protocol` alone.

use matssocket_protocol::{ClientEnvelope, ClientFrame};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let text = r#"[{"t":"SEND","eid":"Sum","tid":"t1","cmid":7,"msg":[1,2]}]"#.into();
    let frame = ClientFrame::decode(&text, 1)?;
    let [ClientEnvelope::Data(message)] = &frame.envelopes[..] else {
        return Err("expected one message".into());
    };
    assert_eq!(message.payload.decode::<Vec<u8>>()?, [1, 2]);
    Ok(())
}
