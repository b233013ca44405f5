//! cairn's engine and driver, with the fixtures that the official conformance suite calls by name.

use std::{net::TcpListener, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use cairn::internal::{EventLoop, Executor, Stage, SystemClock, World};
use cairn_core::{
    Block, Contents, Context, Hints, Operation, Prompt, Registry, Reply, Resource, Settings, State, Tool,
    ToolError,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub fn png(width: u32, height: u32) -> Vec<u8> {
    let image = image::RgbImage::from_fn(width, height, |x, y| [(x / 16) as u8, (y / 16) as u8, 200].into());
    let mut file = Vec::new();
    image.write_with_encoder(image::codecs::png::PngEncoder::new(&mut file)).expect("memory can be written");
    file
}

fn image() -> Block {
    Block::image("image/png", &png(1, 1))
}

fn audio() -> Block {
    let silence =
        b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0\x02\0\x10\0data\x02\0\0\0\0\0";
    Block(json!({ "type": "audio", "mimeType": "audio/wav", "data": BASE64_STANDARD.encode(silence) }))
}

fn embedded(uri: &str, mime_type: &str, text: &str) -> Block {
    Block(json!({ "type": "resource", "resource": { "uri": uri, "mimeType": mime_type, "text": text } }))
}

#[derive(Serialize)]
struct Blocks {
    blocks: Vec<Block>,
}

impl Reply for Blocks {
    fn content(&self) -> Vec<Block> {
        self.blocks.clone()
    }
}

macro_rules! tools {
    ($($type:ident $name:literal |$cx:pat_param| $blocks:expr $(, $schema:expr)?;)*) => {
        $(
            /// A fixture of the conformance suite.
            #[derive(Deserialize, JsonSchema)]
            struct $type {}

            impl Tool for $type {
                const NAME: &str = $name;
                const HINTS: Hints = Hints::READS;
                $(fn adjust_schema(schema: &mut Value, _: &Settings) { *schema = $schema; })?
            }

            impl Operation for $type {
                type Output = Blocks;

                async fn run(self, $cx: &Context) -> Result<Blocks, ToolError> {
                    $blocks.map(|blocks| Blocks { blocks })
                }
            }
        )*

        fn add_tools(registry: Registry) -> Registry {
            registry$(.tool::<$type>())*
        }
    };
}

tools! {
    SimpleText "test_simple_text" |_| Ok(vec![Block::text("This is a simple text response for testing.")]);
    ImageContent "test_image_content" |_| Ok(vec![image()]);
    AudioContent "test_audio_content" |_| Ok(vec![audio()]);
    EmbeddedResource "test_embedded_resource" |_| Ok(vec![embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.")]);
    MixedContent "test_multiple_content_types" |_| Ok(vec![
        Block::text("Multiple content types test:"),
        image(),
        embedded("test://mixed-content-resource", "application/json", r#"{"test":"data","value":123}"#),
    ]);
    ErrorHandling "test_error_handling" |_| Err(ToolError::new("This tool intentionally returns an error for testing"));
    WithProgress "test_tool_with_progress" |cx| count_up(cx).await;
    FullSchema "json_schema_2020_12_tool" |_| Ok(vec![Block::text("ok")]), full_schema();
}

async fn count_up(cx: &Context) -> Result<Vec<Block>, ToolError> {
    for done in [0, 50, 100] {
        cx.progress("counting", done, 100);
        cx.sleep(Duration::from_millis(50)).await?;
    }
    Ok(vec![Block::text("done")])
}

fn full_schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } } },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    })
}

macro_rules! resources {
    ($($type:ident $uri:literal $mime_type:literal |$variable:pat_param| $make:ident($content:expr);)*) => {
        $(
            struct $type;

            impl Resource for $type {
                const URI: &str = $uri;
                const NAME: &str = stringify!($type);
                const DESCRIPTION: &str = "A fixture of the conformance suite.";
                const MIME_TYPE: Option<&str> = Some($mime_type);

                async fn read($variable: String, _: &Context) -> Result<Option<Contents>, ToolError> {
                    Ok(Some(Contents::$make($mime_type, $content)))
                }
            }
        )*

        fn add_resources(registry: Registry) -> Registry {
            registry$(.resource::<$type>())*
        }
    };
}

resources! {
    StaticText "test://static-text" "text/plain" |_| text("This is the content of the static text resource.".into());
    StaticBinary "test://static-binary" "image/png" |_| blob(&png(1, 1));
    Template "test://template/{id}/data" "application/json" |id| text(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }).to_string());
}

macro_rules! prompts {
    ($($type:ident $name:literal ($($argument:ident),*) $blocks:expr;)*) => {
        $(
            /// A fixture of the conformance suite.
            #[derive(Deserialize, JsonSchema)]
            #[serde(rename_all = "camelCase")]
            struct $type {
                $(#[doc = "Any text."] $argument: String),*
            }

            impl Prompt for $type {
                const NAME: &str = $name;

                fn messages(self) -> Vec<Block> {
                    let Self { $($argument),* } = self;
                    $blocks
                }
            }
        )*

        fn add_prompts(registry: Registry) -> Registry {
            registry$(.prompt::<$type>())*
        }
    };
}

prompts! {
    Simple "test_simple_prompt" () vec![Block::text("This is a simple prompt for testing.")];
    WithArguments "test_prompt_with_arguments" (arg1, arg2) vec![Block::text(format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"))];
    WithResource "test_prompt_with_embedded_resource" (resource_uri) vec![
        embedded(&resource_uri, "text/plain", "Embedded resource content for testing."),
        Block::text("Please process the embedded resource above."),
    ];
    WithImage "test_prompt_with_image" () vec![image(), Block::text("Please analyze the image above.")];
}

pub fn serve(port: u16) -> Result<()> {
    let settings = Settings::default();
    let registry = add_prompts(add_resources(add_tools(Registry::cairn(&settings))));
    let world = World { clock: Arc::new(SystemClock), ..Arc::new(Stage::simulated(Arc::default())).world() };
    let driver = EventLoop::new(State::with_registry(settings, [0; 32], registry), Executor::new(world))?;
    Ok(driver.serve_http(TcpListener::bind(("127.0.0.1", port))?)?)
}
