import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.json.JsonConverter;

/** Answers questions with Java's libraries. A question is a line of words in base64, and its answer a line of JSON. */
public class Oracle {
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            byte[] a = Base64.getDecoder().decode(words[1]), b = Base64.getDecoder().decode(words[2]);
            System.out.println(switch (text(Base64.getDecoder().decode(words[0]))) {
                case "connect" -> connect(text(a), b);
                case "avro" -> avro(schema(a), b);
                case "reads" -> SchemaCompatibility.checkReaderWriterCompatibility(schema(a), schema(b)).getType()
                        == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE;
                default -> throw new IllegalArgumentException(line);
            });
        }
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    static Schema schema(byte[] text) {
        return new Schema.Parser().parse(text(text));
    }

    /** Reads a record as a sink connector gets it, and writes it again. */
    static String connect(String schemas, byte[] record) {
        try (var converter = new JsonConverter()) {
            converter.configure(Map.of("schemas.enable", schemas), false);
            var read = converter.toConnectData("topic", record);
            return text(converter.fromConnectData("topic", read.schema(), read.value()));
        }
    }

    /** Reads Avro's binary, and gives it in Avro's JSON and in Connect's. */
    static String avro(Schema schema, byte[] data) throws Exception {
        var decoder = DecoderFactory.get().binaryDecoder(data, null);
        Object datum = new GenericDatumReader<>(schema).read(null, decoder);
        if (!decoder.isEnd()) {
            throw new IllegalStateException("bytes are left after " + datum);
        }
        var out = new ByteArrayOutputStream();
        var encoder = EncoderFactory.get().jsonEncoder(schema, out);
        new GenericDatumWriter<>(schema).write(datum, encoder);
        encoder.flush();
        return "{\"avro\":" + text(out.toByteArray()) + ",\"connect\":" + JSON.writeValueAsString(plain(datum)) + "}";
    }

    static Object plain(Object datum) {
        return switch (datum) {
            case null -> null;
            case GenericRecord record -> {
                var members = new LinkedHashMap<String, Object>();
                for (var field : record.getSchema().getFields()) {
                    String name = field.getProp("braid.name");
                    members.put(name == null ? field.name() : name, plain(record.get(field.pos())));
                }
                yield members;
            }
            case Collection<?> items -> items.stream().map(Oracle::plain).toList();
            case ByteBuffer buffer -> {
                byte[] bytes = new byte[buffer.remaining()];
                buffer.duplicate().get(bytes);
                yield bytes;
            }
            case CharSequence text -> text.toString();
            default -> datum;
        };
    }
}
