import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.node.TextNode;
import java.io.FileReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Joins orders to customers and products with two foreign-key joins. Its argument is a settings file.
 *
 * <p>Each event is parsed once. From then on a row is the JSON members that it gives the document,
 * after an order's two foreign keys, so that the stores and the joins only copy strings.
 */
public class StreamsJoin {
  public record Row(int id, Integer customerid, Integer itemid, int quantity,
      String username, String name, String surname, String brand, double price) {}

  public record Event(Row after) {}

  static final ObjectReader EVENTS =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES).readerFor(Event.class);

  public static void main(String[] args) throws IOException {
    var settings = new Properties();
    settings.load(new FileReader(args[0]));
    String tables = (String) settings.remove("tables"), output = (String) settings.remove("output");

    var builder = new StreamsBuilder();
    var customers = table(builder, tables + "customers",
        c -> ",\"username\":" + quote(c.username) + ",\"name\":" + quote(c.name) + ",\"surname\":" + quote(c.surname));
    var products = table(builder, tables + "products",
        p -> ",\"productname\":" + quote(p.name) + ",\"brand\":" + quote(p.brand) + ",\"price\":" + p.price);
    table(builder, tables + "orders",
            o -> o.customerid + " " + o.itemid + " {\"orderid\":" + o.id + ",\"quantity\":" + o.quantity + ",\"customerid\":" + o.customerid)
        .leftJoin(customers, StreamsJoin::foreignKey,
            (o, c) -> rest(o) + (c != null ? c : ",\"username\":null,\"name\":null,\"surname\":null"))
        .leftJoin(products, StreamsJoin::foreignKey,
            (o, p) -> rest(o) + (p != null ? p : ",\"productname\":null,\"brand\":null,\"price\":null") + "}")
        .toStream()
        .selectKey((key, document) -> key.replace("\"id\"", "\"_id\""))
        .to(output);

    var streams = new KafkaStreams(builder.build(settings), settings);
    streams.setStateListener((now, before) -> {
      System.out.println("The join is " + now);
      if (now == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    streams.start();
  }

  static KTable<String, String> table(StreamsBuilder builder, String topic, Function<Row, String> members) {
    return builder.stream(topic, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .filter((key, event) -> event != null) // the delete event before a tombstone has removed the row
        .mapValues(event -> {
          try {
            Row row = EVENTS.<Event>readValue(event).after;
            return row == null ? null : members.apply(row);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        })
        .toTable(Materialized.with(Serdes.String(), Serdes.String()));
  }

  static String foreignKey(String order) {
    return "{\"id\":" + order.substring(0, order.indexOf(' ')) + "}";
  }

  static String rest(String order) {
    return order.substring(order.indexOf(' ') + 1);
  }

  static String quote(String text) {
    return TextNode.valueOf(text).toString();
  }
}
