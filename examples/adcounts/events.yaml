# The first log. An event's key is its ad, so each mapper gets half of the ads.
tables:
  - name: events
    columns: "user_id:string,page_id:string,ad_id:string,ad_type:string,event_type:string,ip_address:string,event_time:long not null"
targets:
  - {name: mapper-0, url: "grpc://127.0.0.1:7700", tables: [events], partition: 0/2}
  - {name: mapper-1, url: "grpc://127.0.0.1:7701", tables: [events], partition: 1/2}
