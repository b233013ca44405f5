//! What a model is shown of an image.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use cairn_proofs::{
    client::{noise, text, tool_call},
    conformance::png,
    rig::Rig,
};
use image::{
    DynamicImage, Frame, GenericImageView, ImageEncoder, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::{gif::GifEncoder, jpeg::JpegEncoder, png::PngEncoder},
};
use serde_json::{Value, json};

use crate::{assert_holds, reading::stashed};

fn as_png(image: impl Into<DynamicImage>) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    image.into().write_with_encoder(PngEncoder::new(&mut file))?;
    Ok(file)
}

fn shown(reply: Value) -> Result<(Value, DynamicImage)> {
    let file = BASE64_STANDARD.decode(text(&reply["result"]["content"][1]["data"]))?;
    Ok((reply["result"]["structuredContent"].clone(), image::load_from_memory(&file)?))
}

fn look(file: &[u8], mut arguments: Value) -> Result<(Value, DynamicImage)> {
    let (mut rig, id) = stashed(&[("image", file)])?;
    arguments["stash_id"] = id;
    let reply = rig.reply("cas_read", arguments)?;
    cairn_proofs::client::outcome(&reply).and_then(|_| shown(reply))
}

#[test]
fn a_wide_image_is_scaled_and_a_broken_or_enormous_one_is_refused() -> Result<()> {
    let wide = png(4000, 100);
    let (described, image) = look(&wide, json!({}))?;
    assert_eq!((image.width(), &described["width"]), (1568, &json!(4000)));
    assert_holds(look(&wide[..200], json!({})).unwrap_err(), "broken");
    let enormous = [&wide[..16], &20_000u32.to_be_bytes(), &20_000u32.to_be_bytes(), &wide[24..]].concat();
    assert_holds(look(&enormous, json!({})).unwrap_err(), "20000x20000");
    assert_eq!(look(&png(16, 9000), json!({ "max_edge": 20_000 }))?.1.height(), 8000);
    Ok(())
}

#[test]
fn a_sound_image_that_is_too_large_to_decode_is_not_called_broken() -> Result<()> {
    // 81 megapixels of 8 bytes each.
    let mut file = as_png(DynamicImage::new_rgba16(1, 1))?;
    file[16..24].copy_from_slice(&[9000u32.to_be_bytes(); 2].concat());
    let mut checksum = flate2::Crc::new();
    checksum.update(&file[12..29]);
    file[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    assert_holds(look(&file, json!({})).unwrap_err(), "too large to decode");
    Ok(())
}

#[test]
fn a_photo_is_shown_upright_whether_or_not_it_is_scaled() -> Result<()> {
    let turn_right = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let (mut file, dark_on_the_left) = (Vec::new(), RgbImage::from_fn(128, 64, |x, _| Rgb([x as u8 * 2; 3])));
    let mut encoder = JpegEncoder::new(&mut file);
    encoder.set_exif_metadata(turn_right.into())?;
    dark_on_the_left.write_with_encoder(encoder)?;
    for edge in [64, 128] {
        let (described, image) = look(&file, json!({ "max_edge": edge }))?;
        assert_eq!((image.dimensions(), &described["height"]), ((edge / 2, edge), &json!(128)));
        assert!(image.get_pixel(9, 0)[0] < 20 && image.get_pixel(9, edge - 1)[0] > 230);
    }
    Ok(())
}

#[test]
fn what_is_transparent_turns_white_in_a_jpeg() -> Result<()> {
    let clear_on_top = [vec![0; 64 * 2400], noise(1, 536 * 2400)].concat();
    let (_, image) = look(&as_png(RgbaImage::from_raw(600, 600, clear_on_top).unwrap())?, json!({}))?;
    assert_eq!(image.get_pixel(0, 0), Rgba([255; 4]));
    Ok(())
}

#[test]
fn a_region_comes_at_full_size_and_is_cut_at_the_edge() -> Result<()> {
    let tall = png(200, 4000);
    let (described, image) = look(&tall, json!({ "region": { "y": 3900, "height": 500 } }))?;
    assert_eq!(described["region"], json!({ "x": 0, "y": 3900, "width": 200, "height": 100 }));
    assert_eq!(image, image::load_from_memory(&tall)?.crop_imm(0, 3900, 200, 100));
    assert_holds(look(&tall, json!({ "region": { "x": 200 } })).unwrap_err(), "200x4000");
    assert_holds(look(&tall, json!({ "region": { "w": 9 } })).unwrap_err(), "`width`");
    assert_holds(look(b"text", json!({ "region": {} })).unwrap_err(), "this is none");
    Ok(())
}

fn add(rig: &mut Rig, file: &[u8]) -> Result<Value> {
    Ok(rig.call("cas_add", json!({ "content": BASE64_STANDARD.encode(file), "type": "base64" }))?["hash"]
        .take())
}

#[test]
fn a_diff_of_two_images_shows_where_they_differ() -> Result<()> {
    let (mut rig, old) = (Rig::default(), png(300, 200));
    let mut new = image::load_from_memory(&png(300, 210))?.to_rgb8();
    (20..70).for_each(|x| new.put_pixel(x, 30, Rgb([0; 3])));
    new.put_pixel(250, 100, Rgb([0; 3]));
    let (from, to) = (add(&mut rig, &old)?, add(&mut rig, &as_png(new)?)?);
    let (described, image) = shown(rig.reply("cas_diff", json!({ "from": from, "to": to }))?)?;
    let regions = [[0, 200, 300, 10], [20, 30, 50, 1], [250, 100, 1, 1]]
        .map(|[x, y, width, height]| json!({ "x": x, "y": y, "width": width, "height": height }));
    assert_eq!(
        described["image"],
        json!({ "from_size": [300, 200], "to_size": [300, 210], "changed_pixels": 3051, "regions": regions, "region_count": 3 })
    );
    assert_eq!([(250, 100), (150, 100)].map(|(x, y)| image.get_pixel(x, y)[1] == 0), [true, false]);

    let mut lossy = Vec::new();
    image::load_from_memory(&old)?.write_with_encoder(JpegEncoder::new(&mut lossy))?;
    let (lossy, broken) = (add(&mut rig, &lossy)?, add(&mut rig, &old[..200])?);
    assert_eq!(rig.call("cas_diff", json!({ "from": from, "to": lossy }))?["image"]["changed_pixels"], 0);
    assert_holds(&rig.call("cas_diff", json!({ "from": from, "to": broken }))?["image_error"], "broken");
    Ok(())
}

#[test]
fn a_faint_change_to_a_jpeg_and_one_to_a_later_frame_are_reported() -> Result<()> {
    let shaded =
        |shade| RgbImage::from_fn(64, 64, |x, y| Rgb([if x < 16 && y < 16 { shade } else { 200 }; 3]));
    let jpeg = |shade| {
        let mut file = Vec::new();
        shaded(shade).write_with_encoder(JpegEncoder::new(&mut file)).map(|()| file)
    };
    let gif = |shades: &[u8]| {
        let mut file = Vec::new();
        let frames = shades.iter().map(|shade| Frame::new(DynamicImage::from(shaded(*shade)).into()));
        GifEncoder::new(&mut file).encode_frames(frames)?;
        anyhow::Ok(file)
    };
    let mut rig = Rig::default();
    let mut compare = |from: Vec<u8>, to: Vec<u8>| {
        let (from, to) = (add(&mut rig, &from)?, add(&mut rig, &to)?);
        let image = rig.call("cas_diff", json!({ "from": from, "to": to }))?["image"].take();
        anyhow::Ok(json!([image["changed_pixels"], image["faint_pixels"], image["frame"]]))
    };
    assert_eq!(compare(jpeg(200)?, jpeg(188)?)?, json!([0, 256, null]));
    assert_eq!(compare(gif(&[0, 9, 0])?, gif(&[0, 9, 99])?)?, json!([256, null, 3]));
    assert_eq!(compare(gif(&[0])?, gif(&[0, 0])?)?, json!([4096, null, 2]));
    Ok(())
}

#[test]
fn only_clients_that_would_lose_the_image_go_without_structure() -> Result<()> {
    for (client, has_structure) in [("codex-mcp-client", false), ("opencode", false), ("claude-code", true)] {
        let mut rig = Rig::default();
        let mut call = tool_call(1, "cas_read", json!({ "hash": add(&mut rig, &png(9, 9))? }));
        call["params"]["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": { "name": client, "version": "1" },
        });
        let reply: Value = serde_json::from_str(&rig.engine.send(format!("{call}\n").as_bytes())[0])?;
        assert_eq!(reply["result"]["content"][1]["type"], "image");
        assert_eq!(reply["result"]["structuredContent"].is_object(), has_structure, "{client}");
    }
    Ok(())
}
